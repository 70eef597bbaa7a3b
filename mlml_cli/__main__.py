import sys

from mlml_cli.main import main

sys.exit(main())
