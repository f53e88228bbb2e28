"""Who a face belongs to: thresholds, galleries, names and grouping."""
