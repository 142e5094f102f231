"""In a real kernel."""

import base64
import re

import nbformat
from nbclient import NotebookClient

from support import SMALL, offers

CELLS = [
    f"import natac\nnatac.train('CartPole-v1', steps=400, out='<b>', **{SMALL})",
    "natac.fit('log.csv', one_step=True)",
]


def test_train_and_fit_show_their_progress_their_result_and_a_plot():
    offers(600).write_csv("log.csv")
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    client, frames = NotebookClient(book), []
    update = client._update_display_id

    def note_frame(name, message):
        frames.append(message["content"]["data"]["text/html"])
        update(name, message)

    client._update_display_id = note_frame
    client.execute()

    assert any(re.match('<progress value="200" max="400">.*return', frame) for frame in frames)
    pages = [cell.outputs[-1].data["text/html"] for cell in book.cells]
    assert "on 20 fresh episodes" in pages[0] and "&lt;b&gt;" in pages[0]
    assert "Verdict: better" in pages[1]
    for cell, page in zip(book.cells, pages, strict=True):
        assert "finished" in cell.outputs[0].data["text/html"]
        assert base64.b64decode(re.search('base64,(.*)"', page)[1]).startswith(b"\x89PNG")
