"""Questions and traces: records, readers, segmentation and grading."""
