"""Stories, plots and pages. Users reach these through methods, which import them when needed."""
