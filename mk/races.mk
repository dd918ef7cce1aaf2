# make test-races    runs the threaded unit tests, and a job of each kind, under TSan
#   RACE_TESTS=tests/integration    takes pytest's arguments, in place of the short list
RACE_BUILD := BUILD=build/tsan SANITIZE=thread CFLAGS='-O1 -g1'
RACE_UNITS = $(patsubst tests/unit/%.c,build/tsan/unit/%, \
	$(shell grep -lE 'pthread|thread_start|workqueue_' tests/unit/*/test_*.c))
RACE_TESTS ?= $(addprefix tests/integration/, \
	test_http_rules.py \
	test_mesh_tunnels.py::test_files_cross_two_nats_though_no_hello_ever_did \
	test_offload.py::test_a_reader_that_gives_other_bytes \
	test_transfer_files.py::test_hard_links_stay_linked \
	test_transfer_jobs.py::test_either_end_sees_a_job_and_can_cancel_it \
	test_transfer_shares.py::test_get_copies_a_tree_and_skips_it_the_next_time \
	test_transfer_shares.py::test_a_pipe_replaces_a_file_only_when_asked \
	test_transfer_wires.py::test_a_bond_survives_the_loss_of_a_wire)

.PHONY: race-programs test-races
race-programs:
	@$(MAKE) -j$(JOBS) $(RACE_BUILD) programs $(RACE_UNITS)

test-races: export TSAN_OPTIONS = suppressions='$(CURDIR)/tests/races.supp':atexit_sleep_ms=0
test-races: race-programs
	@$(MAKE) $(RACE_BUILD) test-unit test-integration UNITS='$(RACE_UNITS)' TESTS='$(RACE_TESTS)'
