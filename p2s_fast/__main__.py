from p2s_fast.cli import main

raise SystemExit(main())
