package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// injection is the arguments of muster inject.
type injection struct {
	cluster, target      string
	notice, lasts        time.Duration
	instanceType, subnet string
	room                 int
	lift                 bool
}

// injectable is a fault. Run returns the reply, and the same in words.
type injectable struct {
	flags []string
	// harm is the verb of the question about a node's jobs. It is empty if the fault ends none.
	harm string
	run  func(injection, context.Context) (reply any, outcome string, err error)
}

var injectables = map[string]injectable{
	"node-failure":      {nil, "Crash", injection.nodeFailure},
	"spot-interruption": {[]string{"notice"}, "Interrupt", injection.spotInterruption},
	"no-capacity":       {[]string{"for", "room", "instance-type", "subnet", "lift"}, "", injection.noCapacity},
}

func injectCommand() *cobra.Command {
	var in injection
	cmd := &cobra.Command{
		Use:   "inject CLUSTER FAULT TARGET",
		Short: "Make a node fail, interrupt it, or take a group's capacity away",
		Long: `Inject a fault, to see how your jobs and pipelines bear it.

  node-failure NODE        ends the node at once, as a crash would
  spot-interruption NODE   gives the node notice, and then takes it away
  no-capacity GROUP        makes the group's launches fail for a time`,
		Example: `  muster inject demo node-failure compute-1
  muster inject demo spot-interruption compute-2 --notice 5s
  muster inject demo no-capacity compute --for 60s --room 3
  muster inject demo no-capacity compute --lift`,
		Args: needsArgs(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkFaultFlags(cmd, args[1]); err != nil {
				return err
			}
			in.cluster, in.target = args[0], args[2]
			if harm := injectables[args[1]].harm; harm != "" && !confirmEndingNode(cmd, in.cluster, in.target, harm) {
				return errors.New("nothing was injected")
			}
			reply, outcome, err := injectables[args[1]].run(in, cmd.Context())
			if err != nil {
				return err
			}
			return show(cmd, reply, outcome+"\n")
		},
	}
	flags := cmd.Flags()
	flags.Var(spanFlag(&in.notice, 2*time.Minute), "notice", "spot-interruption: the time from the notice to the end")
	flags.Var(spanFlag(&in.lasts, 0), "for", "no-capacity: how long it lasts")
	flags.IntVar(&in.room, "room", 0, "no-capacity: leave room for this many instances, counting those that run")
	flags.StringVar(&in.instanceType, "instance-type", "", "no-capacity: only of this type")
	flags.StringVar(&in.subnet, "subnet", "", "no-capacity: only in the subnet with this id")
	flags.BoolVar(&in.lift, "lift", false, "no-capacity: end it now")
	return withYes(withJSON(cmd))
}

func checkFaultFlags(cmd *cobra.Command, name string) error {
	names := slices.Sorted(maps.Keys(injectables))
	if !slices.Contains(names, name) {
		return fmt.Errorf("%q is not a fault%s; the faults are %s", name, fault.Suggest(name, names), strings.Join(names, ", "))
	}
	for _, other := range names {
		for _, flag := range injectables[other].flags {
			if other != name && cmd.Flags().Changed(flag) {
				return fmt.Errorf("--%s is for %s, not %s; leave it out", flag, other, name)
			}
		}
	}
	return nil
}

func (in injection) nodeFailure(ctx context.Context) (any, string, error) {
	reply, err := call(ctx, client.InjectNodeFailure, client.NodeFaultRequest{Cluster: in.cluster, Node: in.target})
	return reply, fmt.Sprintf("Ended %s (%s) without warning.", reply.Node, reply.InstanceID), err
}

func (in injection) spotInterruption(ctx context.Context) (any, string, error) {
	if in.notice < 0 || in.notice > client.MaxNotice {
		return nil, "", fmt.Errorf("--notice must be from 0s to 1h, not %s", in.notice)
	}
	reply, err := call(ctx, client.InjectSpotInterruption, client.InterruptionRequest{Cluster: in.cluster, Node: in.target, NoticeMillis: int(in.notice.Milliseconds())})
	return reply, fmt.Sprintf("%s (%s) will be taken away at %s UTC.", reply.Node, reply.InstanceID, reply.At.UTC().Format(time.TimeOnly)), err
}

func (in injection) noCapacity(ctx context.Context) (any, string, error) {
	switch {
	case in.lift && (in.lasts != 0 || in.room != 0):
		return nil, "", errors.New("--lift ends a shortage, so it cannot go with --for or --room")
	case !in.lift && (in.lasts < time.Second || in.lasts > client.MaxShortage):
		return nil, "", errors.New("no-capacity needs --for with a time from 1s to 168h, such as --for 60s, or else --lift")
	}
	reply, err := call(ctx, client.InjectNoCapacity, client.ShortageRequest{
		Cluster: in.cluster, Group: in.target, InstanceType: in.instanceType, SubnetID: in.subnet, Room: in.room, ForMillis: int(in.lasts.Milliseconds()),
	})
	switch {
	case len(reply.Added) > 0:
		return reply, fmt.Sprintf("In %s, %s.", reply.Group, reply.Added[0]), err
	case reply.Lifted > 0:
		return reply, fmt.Sprintf("Lifted %d of the shortages of %s.", reply.Lifted, reply.Group), err
	default:
		return reply, reply.Group + " had no such shortage.", err
	}
}
