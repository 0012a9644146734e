"""Paddlewheel's Python package: the config language and data providers of PaddlePaddle v1."""
