"""The pretrained networks that a lab downloads."""

import re

import pytest

import deeplearn as dl


def skip_without_pretrained(source):
    for name in set(re.findall(r'models\.pretrained\("(\w+)"', source)):
        try:
            dl.models.pretrained(name)
        except (OSError, ImportError):
            pytest.skip(f"needs {name} from the Hugging Face hub")
