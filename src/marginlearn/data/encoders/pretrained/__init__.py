"""Pretrained encoders of texts and images. A network is loaded only if the cache lacks an item."""

from marginlearn.data.encoders.pretrained.encoder import Pretrained, encoding_on

__all__ = ["Pretrained", "encoding_on"]
