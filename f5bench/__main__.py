from f5bench.cli import main

raise SystemExit(main())
