"""The selector: its plan, its trials and its finalists."""
