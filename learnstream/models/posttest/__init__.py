"""The post-test model: which test items a student would get right, from their play."""
