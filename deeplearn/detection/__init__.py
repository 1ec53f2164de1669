"""Finding objects in images: scanning with a classifier, a digit detector, and R-CNN, Fast R-CNN and Faster R-CNN.

A box is (x, y, width, height) in pixels, from 0 at the top left.
"""

from deeplearn.detection.box_files import read_boxes
from deeplearn.detection.boxes import Detections, overlap, suppress
from deeplearn.detection.digit_training import train_digit_detector
from deeplearn.detection.digits import DigitDetector, digit_detector
from deeplearn.detection.drawing import annotate
from deeplearn.detection.fast_rcnn import FastRCNN
from deeplearn.detection.faster_rcnn import FasterRCNN
from deeplearn.detection.metrics import evaluate, match
from deeplearn.detection.proposals import propose_regions
from deeplearn.detection.rcnn import RCNN
from deeplearn.detection.scanning import pyramid, scan
from deeplearn.detection.scenes import digit_scenes
from deeplearn.detection.trainers import train_detector, train_fast_rcnn, train_faster_rcnn, train_rcnn
from deeplearn.detection.truth import GroundTruth
