import pytest
from report_cases import words


@pytest.fixture
def told(tmp_path, monkeypatch):
    """The words of a report. Pictures take most of the time, and have tests of their own."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def tell(model, *given, **options):
        model.report(tmp_path / "page.html", *given, **options)
        return words((tmp_path / "page.html").read_text("utf-8"))

    return tell
