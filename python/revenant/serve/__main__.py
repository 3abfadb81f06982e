import sys

from revenant.serve._command import main

sys.exit(main())
