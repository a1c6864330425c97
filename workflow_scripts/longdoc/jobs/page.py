"""The job that writes `report.html`."""

from longdoc.study.project import Project, is_comparison


def write_page(project: Project) -> None:
    # Imported here, since each page loads code that the other has no use for.
    if is_comparison(project):
        from longdoc.report.comparison_page import write_comparison_page as write
    else:
        from longdoc.report.studies_page import write_studies_page as write
    write(project)
