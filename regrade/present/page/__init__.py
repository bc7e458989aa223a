"""The report as one HTML file to share, and its charts as figures for a paper."""

from regrade.present.page.document import report_page, save_figures

__all__ = ["report_page", "save_figures"]
