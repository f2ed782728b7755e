"""The compressed texts that a corpus keeps."""

import numpy as np

from ppl_models.data.packed_texts import PackedTexts

# They fill several blocks, and one of them is longer than a block.
TEXTS = ["", *(f"text {d} é猫 " * (d % 400) for d in range(500)), "long " * 50_000, "", "end"]


def test_any_texts_come_back_in_any_order():
    packed = PackedTexts.of(TEXTS)
    assert len(packed.blocks) > 3
    assert packed.unpacked() == TEXTS
    rows = np.random.default_rng(0).integers(len(TEXTS), size=300)
    assert packed.take(rows).unpacked() == [TEXTS[row] for row in rows]
    assert packed.take(rows[:0]).openings().tolist() == []
    assert PackedTexts.of(["", "half \ud83d"]).unpacked() == ["", "half \ufffd"]
    assert PackedTexts.of([""]).unpacked() == [""]


def test_they_take_less_room_than_the_texts():
    assert sum(map(len, PackedTexts.of(TEXTS).blocks)) < sum(map(len, TEXTS)) / 2


def test_a_part_can_shed_the_texts_of_the_rest():
    part = PackedTexts.of(TEXTS).take(np.array([7, 3, 7])).without_other_texts()
    assert part.unpacked() == [TEXTS[7], TEXTS[3], TEXTS[7]]
    assert part.text_starts[-1] == len((TEXTS[3] + TEXTS[7]).encode())
