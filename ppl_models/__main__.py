"""`python -m ppl_models` is the `ppl-models` command."""

from ppl_models.cli import main

raise SystemExit(main())
