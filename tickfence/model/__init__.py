"""What a model imports, and how a module becomes systems."""
