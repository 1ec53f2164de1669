import pytest

from deeplearn import course

SOLUTION = """\
# %% [markdown]
# # How large is a map?
#
# **Aim:** Count positions,
# and areas.
#
# **Time:** 45 minutes.

# %%
import numpy as np

from deeplearn.course import expect, expect_close, task

side = 28 - 5 + 1  # ANSWER


# %% [check]
@task("Predict the side")
def predict(side):
    expect_close("side", side, 24, slips={"Count the first position too.": 23})


# %%
def area(n):
    # BEGIN ANSWER
    secret = n * n
    return secret
    # END ANSWER


# %% [check]
@task("Compute the area")
def implement(area):
    expect_close("area(n)", area(np.arange(3)), [0, 1, 4])


# %% [markdown]
# Why?
# BEGIN ANSWER
# A secret reason.
# END ANSWER
"""


@pytest.fixture
def lab(tmp_path):
    """A tiny lab in an instructor's own folder."""
    folder = tmp_path / "own course"
    folder.mkdir()
    (folder / "10_tiny.py").write_text(SOLUTION)
    [lab] = course.labs(folder)
    return lab
