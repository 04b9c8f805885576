"""Encode images with a transformers model, from the whole image squeezed to the model's size."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from marginlearn._base.arrays import Floats
from marginlearn.data.columns.images import Picture, grey_levels, open_image, to_rgb
from marginlearn.data.encoders.pixels import LEVEL_RANGE

_LEAST_SIDE = 256
_CLASS_TOKEN = r"cls_token|class_token|class_embedding"


class ImageNetwork:
    def __init__(self, folder: Path, device: Any, version: int) -> None:
        from transformers import AutoConfig, AutoModel

        # From 5.4 to 5.17, the name at the top of the package demands torchvision.
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        local = {"local_files_only": True, "trust_remote_code": False}
        self._device, self._version = device, version
        # The same preparation whether torchvision is installed or not.
        self._prepare = prepare = AutoImageProcessor.from_pretrained(folder, backend="pil", **local)
        if getattr(prepare, "do_center_crop", False):
            # What tells two items apart may lie at the edge.
            prepare.do_center_crop, prepare.size = False, prepare.crop_size
        config = AutoConfig.from_pretrained(folder, **local)
        if version > 1 and config.model_type == "vit_mae":
            config.mask_ratio = 0.0  # Otherwise it hides most patches, at random.
        network, loaded = AutoModel.from_pretrained(
            folder, config=config, output_loading_info=True, **local
        )
        # A classifier's checkpoint may lack the pooling layer, which would then be random.
        self._has_pooler = not any("pooler" in key for key in loaded["missing_keys"])
        self._network = getattr(network, "vision_model", network).float().to(device).eval()
        names = [name for name, _ in self._network.named_parameters()]
        self._has_class_token = any(re.search(_CLASS_TOKEN, name) for name in names)
        if version > 1:
            self._check(network, loaded["missing_keys"])

    def encode(self, pictures: list[Picture], whites: list[float | None]) -> Floats:
        """Return unit vectors. ``whites`` has the white level of each high-depth image."""
        images = []
        for picture, white in zip(pictures, whites, strict=True):
            with picture.open() as file:
                image = open_image(file, _LEAST_SIDE)
            images.append(self._squeezed(image, white) if self._version > 1 else to_rgb(image))
        return self._vectors(images)

    def _check(self, network: Any, missing: set[str]) -> None:
        """Refuse a model that would give arbitrary vectors."""
        for name, weights in network.named_parameters():
            if name in missing and weights.ndim > 1 and not re.search("pooler|mask_token", name):
                raise ValueError(f"its files lack the weights {name}")
        image = self._squeezed(Image.radial_gradient("L").convert("RGB"), None)
        first, second = self._vectors([image, image])
        if not np.allclose(first, second, atol=1e-3):
            raise ValueError(f"a {network.config.model_type} model gives no steady vector")

    def _squeezed(self, image: Image.Image, white: float | None) -> Any:
        """Resize an image here, because some processors crop as they resize, by ``crop_pct``."""
        size, resample = self._prepare.size, getattr(self._prepare, "resample", None)
        sides = [size.get(key) or size.get("shortest_edge") for key in ("width", "height")]
        if not all(sides):
            raise ValueError("its processor names no size of image")
        resample = Image.Resampling.BILINEAR if resample is None else resample
        if white is None:
            return np.asarray(image.resize((sides[0], sides[1]), resample))
        # As floats, which keep every grey level.
        levels = np.asarray(grey_levels(image), np.float64) / white
        scaled = Image.fromarray(255 * levels.clip(*LEVEL_RANGE).astype(np.float32))
        return np.dstack([np.asarray(scaled.resize((sides[0], sides[1]), resample))] * 3)

    def _vectors(self, images: list[Any]) -> Floats:
        import torch

        resized = {"do_resize": False, "input_data_format": "channels_last"}
        prepared = self._prepare(
            images, return_tensors="pt", **resized if self._version > 1 else {}
        )
        with torch.inference_mode():
            outputs = self._network(prepared["pixel_values"].to(self._device))
        return torch.nn.functional.normalize(self._pooled(outputs).flatten(1)).numpy(force=True)

    def _pooled(self, outputs: Any) -> Any:
        """Take the model's own pooled output, or its class token, or the mean over all places."""
        if self._has_pooler and (pooled := outputs.get("pooler_output")) is not None:
            return pooled
        states = outputs.last_hidden_state
        if self._version == 1 or (states.ndim == 3 and self._has_class_token):
            return states[:, 0]
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)
