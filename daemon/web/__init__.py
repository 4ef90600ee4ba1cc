"""The web page, the read-only JSON API beneath it, and the process that answers its queries."""
