"""Sources of objects: COCO, Pascal VOC, YOLO and tables of boxes. `choosing` tells which of them SOURCE is."""
