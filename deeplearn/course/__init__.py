"""The labs: reading a solution script, writing its handout, and checking and grading students' work."""

from deeplearn.course.checking import check, check_work, graded
from deeplearn.course.expectations import answered, expect, expect_answer, expect_close
from deeplearn.course.handout import write_handout
from deeplearn.course.lab import Lab, find_lab, labs
from deeplearn.course.syllabus import syllabus
from deeplearn.course.tasks import Verdict, task
