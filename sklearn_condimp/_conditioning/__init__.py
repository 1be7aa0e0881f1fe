"""Which rows count as alike in the other features, under each rule."""
