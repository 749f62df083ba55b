"""One model of what a change does to dependencies, and its renderers."""
