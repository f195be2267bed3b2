"""Shows frames in a notebook: live below the running cell, or in a player that needs no kernel."""

from __future__ import annotations

import base64
import html
import io
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pygame
    from PIL.Image import Image

# Each handler finds its player from `this` and uses no ids or globals, so that a page can hold
# several players. If scripts are disabled, the last frame is shown.
_PLAYER_TEMPLATE = """\
<div class="gridworlds-player" data-frames="{frames}" style="max-width:{width}px">
<img src="{last}" alt="{title}" style="width:100%" onload="this.onload = null; {play}">
<div style="display:flex; gap:4px; align-items:center">
<button title="Back" aria-label="Back" onclick="{find} stop(); go(-1)">‹</button>
<button title="Play or pause" name="play" style="min-width:4.5em" onclick="{play}">Play</button>
<button title="Forward" aria-label="Forward" onclick="{find} stop(); go(1)">›</button>
<input type="range" aria-label="Frame" min="0" max="{end}" value="{end}" style="flex:1"
 oninput="{find} stop(); go(0)">
</div></div>"""
_PLAYER_SETUP_SCRIPT = """
const player = this.closest('.gridworlds-player'), slider = player.querySelector('input');
const button = player.querySelector('[name=play]');
const atEnd = () => slider.value === slider.max;
const stop = () => {
  clearInterval(player.timer); player.timer = null; button.textContent = 'Play';
};
const go = by => {
  slider.stepUp(by);
  player.querySelector('img').src = player.dataset.frames.split(' ')[slider.value];
};"""
_PLAY_SCRIPT = """
if (player.timer) return stop();
if (atEnd()) { slider.value = 0; go(0); }
button.textContent = 'Pause';
player.timer = setInterval(() => { go(1); if (atEnd()) stop(); }, %d);"""


def build_player_html(images: Sequence[Image], fps: float, title: str) -> str:
    """Return HTML that plays `images` once, with a slider and step buttons."""
    sources = [f"data:image/png;base64,{_encode_png(image)}" for image in images]
    return _PLAYER_TEMPLATE.format(
        frames=" ".join(sources),
        last=sources[-1],
        end=len(images) - 1,
        width=images[0].width,
        title=html.escape(title),
        find=html.escape(_PLAYER_SETUP_SCRIPT),
        play=html.escape(_PLAYER_SETUP_SCRIPT + _PLAY_SCRIPT % round(1000 / fps)),
    )


def is_in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel other than Spyder's, which cannot play
    frames.
    """
    return hasattr(_get_ipython_shell(), "kernel") and "spyder_kernels" not in sys.modules


class CellOutput:
    """A substitute for `Window`. Each cell that shows frames gets one output, updated in place."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._cell = self._output = None
        self._shown_at = time.monotonic()

    def show(self, surface: pygame.Surface) -> None:
        import pygame
        from IPython.display import display  # type: ignore[import-not-found]
        from PIL import Image

        image = Image.frombytes("RGB", surface.get_size(), pygame.image.tobytes(surface, "RGB"))
        content = {"image/png": _encode_png(image), "text/plain": f"A frame of {self.title}"}
        cell = getattr(_get_ipython_shell(), "execution_count", None)
        if self._output is not None and cell == self._cell:
            self._output.update(content, raw=True)
        else:
            self._cell, self._output = cell, display(content, raw=True, display_id=True)

    def wait(self, interval: float) -> None:
        """Sleep until `interval` seconds after the previous wait ended."""
        time.sleep(max(0, self._shown_at + interval - time.monotonic()))
        self._shown_at = time.monotonic()

    def close(self) -> None:
        """Do nothing: the last frame stays in the notebook."""


def _get_ipython_shell() -> object:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def _encode_png(image: Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
