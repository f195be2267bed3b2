"""Tests the player in a real browser, and frames in a real Jupyter kernel."""

import base64
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gridworlds
from tests.drawing.helpers import make

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")

# Inserts the players with innerHTML, as a notebook does. Each `look` logs the frame index and the
# slider value of every player.
PAGE = """<meta charset="utf-8"><template>%s</template><div></div><pre></pre><script>
const [template, cells, log] = ['template', 'div', 'pre'].map(tag => document.querySelector(tag));
cells.innerHTML = template.innerHTML;
const players = [...cells.children], pause = ms => new Promise(done => setTimeout(done, ms));
const press = (player, button) => players[player].querySelectorAll('button')[button].click();
const look = () => log.textContent += players.map(player =>
  player.dataset.frames.split(' ').indexOf(player.querySelector('img').src)
  + player.querySelector('input').value).join(' ') + ';';
onload = async () => {
  await pause(5000); look();
  press(0, 0); press(0, 0); press(1, 2); press(2, 0); look();
  const slider = players[1].querySelector('input');
  slider.value = 0; slider.dispatchEvent(new Event('input')); press(1, 0); press(0, 2); look();
  press(1, 1); await pause(300); press(1, 1); await pause(5000); look();
  press(2, 1); await pause(5000); look();
};
</script>"""


def make_animation(count):
    rows = np.arange(count)[:, None] * np.ones(7)
    return gridworlds.animate(make("RandomWalk-v0"), rows)


def decode_png(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))).convert("RGB"), dtype=int)


def test_player_contains_every_frame():
    animation = make_animation(4)
    *frames, shown = map(decode_png, re.findall('base64,([^" ]*)', animation._repr_html_()))
    errors = np.abs(np.array(frames)[:, None] - animation.frames).mean(axis=(2, 3, 4))
    assert errors.argmin(axis=1).tolist() == [0, 1, 2, 3]
    assert errors.diagonal().max() < 3
    assert np.array_equal(shown, frames[-1])


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_players_on_one_page_are_independent(tmp_path):
    long, short = make_animation(5)._repr_html_(), make_animation(3)._repr_html_()
    page = tmp_path / "page.html"
    page.write_text(PAGE % (long + long + short), encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--virtual-time-budget=30000", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    result = subprocess.run([BROWSER, *flags, page.as_uri()], capture_output=True, timeout=120)
    log = re.search("<pre>(.*?)</pre>", result.stdout.decode())[1]
    assert log == "44 44 22;22 44 11;33 00 11;33 11 11;33 11 22;"


@pytest.mark.slow
def test_human_frames_appear_under_the_cell_that_steps():
    pytest.importorskip("ipykernel")
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        "import gymnasium as gym, gridworlds\n"
        "env = gym.make('FrozenLakeDeterministic-v0', render_mode='human')\n"
        "_ = env.reset()",
        "for action in (1, 1, 2):\n    env.step(action)\nenv.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    resources = {"metadata": {"path": Path(gridworlds.__file__).parents[1]}}
    nbclient.NotebookClient(notebook, timeout=120, resources=resources).execute()

    env_copy = make("FrozenLakeDeterministic-v0")
    env_copy.reset()
    for cell, actions in zip(notebook.cells, [(), (1, 1, 2)], strict=True):
        for action in actions:
            env_copy.step(action)
        (picture,) = (output for output in cell.outputs if output.output_type == "display_data")
        assert np.array_equal(decode_png(picture.data["image/png"]), env_copy.render())
