from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from engine.web.console.runs.layout import HEIGHT, WIDTH, lay_out


@st.composite
def flows(draw):
    earlier = (
        st.sets(st.integers(0, n - 1), min_size=1, max_size=3)
        for n in range(1, draw(st.integers(1, 25)))
    )
    parents = [(), *(tuple(map(str, draw(each))) for each in earlier)]
    return tuple((str(n), above) for n, above in enumerate(parents))


@given(flows())
def test_tasks_lie_apart_inside_the_drawing_and_right_of_their_parents(links):
    layout = lay_out(links)
    for (x, y), (other_x, other_y) in combinations(layout.places.values(), 2):
        assert abs(x - other_x) > WIDTH or abs(y - other_y) > HEIGHT
    for task, parents in links:
        x, y = layout.places[task]
        assert 0 <= x <= layout.width - WIDTH
        assert 0 <= y <= layout.height - HEIGHT
        assert all(layout.places[parent][0] + WIDTH < x for parent in parents)
    assert len(layout.edges) == sum(len(parents) for _, parents in links)


def test_a_long_chain_whose_every_task_also_follows_the_root_stays_small():
    links = (("0", ()), *((str(n), ("0", str(n - 1))) for n in range(1, 3000)))
    assert sum(len(path) for _, _, path in lay_out(links).edges) < 500_000
