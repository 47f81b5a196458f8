// Package simulation tests a cluster's loops from outside. It holds only tests.
//
// They run the real fleet.Manager and the real store under testing/synctest, so
// that an hour passes in a moment, against a model of Slurm, of the agents and of
// a cloud. Every call to Slurm or a provider takes time, in which the world moves
// on and the server may be killed. The invariants are checked as things happen.
//
// Start with sim_test.go (the harness), invariants_test.go (what must never
// happen) and storm_test.go (random faults, from a seed).
//
//	go test ./internal/pcs/fleet/simulation -sim.seeds=1000
//	go test ./internal/pcs/fleet/simulation -sim.seeds=1000 -run 'TestSimulation/slow/^7$' -sim.trace=0
package simulation
