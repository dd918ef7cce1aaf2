"""The mesh beside other tunnels. `make bench-mesh BENCH=--help` lists the options."""
