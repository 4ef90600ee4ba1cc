"""The README and the pages under docs/, parsed as a reader's browser would."""

import re
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]


class Page:
    def __init__(self, name):
        self.name = name
        self.path = ROOT / name

    def __repr__(self):
        return self.name

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    def _inline(self, *types):
        return [child for token in self._tokens for child in token.children or () if child.type in types]

    def blocks(self, *languages):
        """The text of its code blocks in these languages; "" is a block that names none."""
        return [token.content for token in self._tokens if token.type == "fence" and token.info in languages]

    @property
    def files(self):
        """By name, the YAML blocks that begin with a comment such as `# queues.yaml`."""
        return {found[1]: text for text in self.blocks("yaml") if (found := re.match(r"# ([\w.-]+\.\w+)\n", text))}

    @property
    def commands(self):
        """Each command of its `sh` and `console` blocks, in order, with the output shown or None."""
        found = []
        for text in self.blocks("sh", "console"):
            if text.startswith("$ "):
                found += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
            else:
                lines = (line.partition("  #")[0].strip() for line in text.replace("\\\n", "").splitlines())
                found += [(line, None) for line in lines if line]
        return found

    @property
    def spans(self):
        """What stands in backticks."""
        return [span.content for span in self._inline("code_inline")]

    @property
    def links(self):
        return [link.attrs.get("href") or link.attrs["src"] for link in self._inline("link_open", "image")]

    @property
    def anchors(self):
        """Those that GitHub gives its headings."""
        titles = (self._tokens[at + 1].content for at, token in enumerate(self._tokens) if token.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


README = Page("README.md")
PAGES = [README, Page("CONTRIBUTING.md"), *(Page(f"docs/{path.name}") for path in sorted(ROOT.glob("docs/*.md")))]
