"""The labs: reading a solution script, writing its handout, and checking a student's work."""

from deeplearn.course.checking import check, check_work
from deeplearn.course.expectations import answered, expect, expect_answer, expect_close
from deeplearn.course.handout import write_handout
from deeplearn.course.lab import Lab, find_lab, labs
from deeplearn.course.tasks import Verdict, task
