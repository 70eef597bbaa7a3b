# /// script
# dependencies = ["pillow", "torch", "transformers"]
# ///
"""A backbone over a folder of photos, in plain PyTorch: `NAME DTYPE FOLDER [OUT]`.

It prints the seconds of CPU time that the photos took, start-up apart.
"""

import os
import sys
import time
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model, SiglipVisionModel

name, dtype, folder = sys.argv[1], getattr(torch, sys.argv[2]), Path(sys.argv[3])
torch.set_num_threads(os.process_cpu_count())
architecture, mean, deviation = (
    (SiglipVisionModel, [0.5] * 3, [0.5] * 3)
    if "siglip" in name
    else (Dinov2Model, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
)
model = architecture.from_pretrained(name, dtype=dtype).eval()

start, features = time.process_time(), []
with torch.inference_mode():
    for paths in batched(sorted(folder.iterdir()), 8, strict=False):
        photos = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])
        pixels = (torch.from_numpy(photos) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
        outputs = model(pixel_values=pixels.permute(0, 3, 1, 2).to(dtype))
        features.append(outputs.pooler_output.float().numpy())
print(time.process_time() - start)
for out in sys.argv[4:]:
    np.save(out, np.vstack(features))
