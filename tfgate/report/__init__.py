"""Every renderer: findings, graphs, reviews and runs."""
