"""Join encoder, metric, gallery and head; choose a method; save and load."""

from marginlearn.model._model import Model

__all__ = ["Model"]
