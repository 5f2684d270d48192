"""The paper's metrics and more: judges, `evaluate` modules, reference systems and reports."""
