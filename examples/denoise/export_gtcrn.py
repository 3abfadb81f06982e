"""Makes a live denoiser, audio to audio, of the offline GTCRN in github.com/Xiaobin-Rong/gtcrn.

PYTHONPATH=gtcrn python export_gtcrn.py gtcrn/checkpoints/model_trained_on_dns3.tar gtcrn.rvn
"""

import sys

import torch
from gtcrn import GTCRN

import revenant


class Denoiser(GTCRN):
    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        window = torch.hann_window(512).sqrt()
        noisy = torch.view_as_real(torch.stft(audio, 512, 256, window=window, return_complex=True))
        clean = super().forward(noisy[None])[0].contiguous()
        return torch.istft(torch.view_as_complex(clean), 512, 256, window=window, length=len(audio))


denoiser = Denoiser().eval()
denoiser.load_state_dict(torch.load(sys.argv[1], map_location="cpu")["model"])
program = revenant.export(denoiser, (torch.randn(4000),), dynamic_shapes={"audio": {0: "time"}})
program.streaming("audio", 0).with_metadata("sample_rate", "16000").save(sys.argv[2])
