"""A plugin file whose attack is random, logs each call and can kill its own process."""

import os
import signal
import time
from pathlib import Path

import torch

import pcrobust
from tests import toys


class Shake(pcrobust.Attack):
    name = "shake"
    log: Path
    size: float = 0.2
    dies: int = 0  # on this many of its first calls

    def run(self, model, clouds, labels, threat, random):
        with self.log.open("a") as file:
            file.write(f"{self.size} {clouds.ids[0]} {os.getpid()}\n")
        if len(self.log.read_text().splitlines()) <= self.dies:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        noise = random.normal(*clouds.xyz.shape[1:]) + torch.randn_like(clouds.xyz)
        return clouds.with_xyz(clouds.xyz + self.size * noise / 2)


@pcrobust.hookimpl
def pcrobust_attacks():
    return [Shake]


def run(out, **options):
    return pcrobust.run("suite.yaml", out, plugins=[toys, __file__], **options)
