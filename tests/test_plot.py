import io

import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import make_blobs

from fastkm import choose_k, kmeans, plot

pytestmark = pytest.mark.filterwarnings("error")

X = make_blobs(300, 4, centers=3, random_state=1)[0]


@pytest.fixture
def ax():
    """Drawn at the end, which is when matplotlib parses text and looks for glyphs."""
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), dpi=30)


def test_the_curve_marks_its_candidates(ax):
    choice = choose_k(X, range(1, 8), random_state=0)
    assert choice.plot(ax) is ax
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), np.c_[choice.table.k, choice.table.rss])
    assert ax.texts[0].get_text() == "k = 3"


@pytest.mark.parametrize(("d", "store"), [(3, np.asarray), (300, np.asarray), (300, sparse.csr_array)])
def test_centres_are_drawn_amid_their_rows(ax, d, store):
    rows = make_blobs(200, d, centers=3, random_state=1)[0]
    model = kmeans(rows, 3, scale="standard", feature_weights=np.arange(d) + 1, tol=0, random_state=0)
    assert plot.clusters(model, store(rows), ax) is ax
    dots = np.asarray(ax.collections[0].get_offsets())
    for c, text in enumerate(ax.texts):
        np.testing.assert_allclose(text.get_position(), dots[model.labels == c].mean(axis=0), atol=1e-8)
    spread = np.linalg.svd((rows - rows.mean(axis=0)) / rows.std(axis=0) * np.sqrt(np.arange(d) + 1))[1][:2]
    np.testing.assert_allclose(np.linalg.norm(dots, axis=0), spread, rtol=1e-6)


def test_a_sample_of_many_rows_keeps_a_tiny_remote_cluster(ax):
    rows = np.random.default_rng(0).normal(size=(400_000, 2))
    rows[:3] += 1000
    plot.clusters(kmeans(rows, 2, init=rows[2:4]), rows[::-1], ax)
    dots = ax.collections[0].get_offsets()
    assert len(dots) <= 20_000
    assert dots.max() > 900


@pytest.mark.parametrize(("rows", "k"), [(X[:, :1], 3), (X, 1), (X, 70), (np.ones((5, 3)), 1), (np.tile(X, 10), 2)])
@pytest.mark.parametrize("draw", [plot.clusters, plot.profiles])
def test_any_shape_draws(ax, draw, rows, k):
    assert draw(kmeans(rows, k, effort="plain", random_state=0), rows, ax).has_data()


def test_profiles_show_the_centres_under_names_that_stay_text(ax):
    model, names = kmeans(X, 3, random_state=0), [r"$\bad{$", "a_b", "US$ or A$", "x\x00"]
    assert plot.profiles(model, X, ax, feature_names=names) is ax
    assert [label.get_text() for label in ax.get_xticklabels()] == [*names[:3], r"x\x00"]
    np.testing.assert_allclose([float(text.get_text()) for text in ax.texts], model.centers.ravel(), rtol=5e-3)


@pytest.mark.parametrize("draw", [plot.clusters, plot.profiles])
def test_chinese_names_find_a_font(ax, draw):
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    if not any(font_manager.get_font(font.fname).get_char_index(ord("长")) for font in fonts):
        pytest.skip("needs a Chinese font")
    draw(kmeans(X[:, :2], 3), X[:, :2], ax, feature_names=["长度", "宽度"])
    assert "长度" in [label.get_text() for label in (ax.xaxis.label, *ax.get_xticklabels())]


def test_convergence_follows_the_history(ax):
    model = kmeans(X, 5, init=X[:5])
    assert plot.convergence(model, ax) is ax
    assert list(ax.lines[0].get_ydata()) == [step.inertia for step in model.history]
