"""GPUs that pods share through Volcano's vGPU device plugin."""
