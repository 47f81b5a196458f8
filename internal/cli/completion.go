package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/provider/image"
)

// completionPatience keeps a stuck server from hanging the user's shell.
const completionPatience = 2 * time.Second

// nameSources give the live names for a word of a usage line. The cluster is the command's first argument.
var nameSources = map[string]func(ctx context.Context, cluster string) []string{
	"CLUSTER": clusterNames, "GROUP": groupNames, "JOB": jobIDs, "NODE": nodeNames, "STACK": stackNames, "IMAGE": imageNames, "KEY": keyNames,
	"TARGET": func(ctx context.Context, cluster string) []string {
		return append(nodeNames(ctx, cluster), groupNames(ctx, cluster)...)
	},
	"FAULT": func(context.Context, string) []string {
		return []string{"node-failure", "spot-interruption", "no-capacity"}
	},
}

// completeNames has the shell offer live names wherever a command's usage line
// has one of nameSources' words, so that a new command needs nothing more.
func completeNames(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		completeNames(child)
	}
	words := argumentWords(cmd.Use)
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(words) == 0 || len(args) >= len(words) && !strings.HasSuffix(words[len(words)-1], "...") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return namesFor(cmd.Context(), words[min(len(args), len(words)-1)], args)
		}
	}
	for _, flag := range []string{"cluster", "node", "stack"} {
		// This fails only where the command has no such flag.
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			return namesFor(cmd.Context(), strings.ToUpper(flag), args)
		})
	}
}

// argumentWords returns what stands for each argument in a usage line, such as "JOB|GROUP".
func argumentWords(use string) (words []string) {
	fields := strings.Fields(use)[1:]
	for i := 0; i < len(fields) && fields[i] != "--"; i++ {
		if word := strings.TrimLeft(fields[i], "["); !strings.HasPrefix(word, "-") {
			words = append(words, strings.ReplaceAll(word, "]", ""))
		} else if !strings.Contains(word, "]") {
			i++ // the flag's value
		}
	}
	return words
}

func namesFor(ctx context.Context, word string, args []string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	directive := cobra.ShellCompDirectiveDefault // files, for a word that is not known
	for kind := range strings.SplitSeq(strings.TrimSuffix(word, "..."), "|") {
		if source := nameSources[kind]; source != nil {
			names, directive = append(names, source(ctx, append(slices.Clone(args), "")[0])...), cobra.ShellCompDirectiveNoFileComp
		}
	}
	return names, directive
}

// quietly returns the zero value at a failure, which completion has nowhere to show.
func quietly[Request, Reply any](ctx context.Context, operation client.Operation[Request, Reply], request Request) Reply {
	reply, _ := call(ctx, operation, request)
	return reply
}

func clusterNames(ctx context.Context, _ string) []string {
	return each(quietly(ctx, client.GetStatus, client.Empty{}).Clusters, func(c client.ClusterStatus) string { return c.Name })
}

func statusOf(ctx context.Context, cluster string) client.ClusterStatus {
	for _, c := range quietly(ctx, client.GetStatus, client.Empty{}).Clusters {
		if c.Name == cluster || c.ID == cluster {
			return c
		}
	}
	return client.ClusterStatus{}
}

func groupNames(ctx context.Context, cluster string) []string {
	return each(statusOf(ctx, cluster).Groups, func(g client.GroupStatus) string { return g.Name })
}

// jobIDs leaves jobs' names out, as those are other people's text.
func jobIDs(ctx context.Context, cluster string) []string {
	return each(statusOf(ctx, cluster).Jobs, func(j client.Job) string { return strconv.Itoa(j.ID) })
}

func nodeNames(ctx context.Context, cluster string) []string {
	return each(quietly(ctx, client.ListNodes, client.NodesRequest{Cluster: cluster}).Nodes, func(n client.Node) string { return n.Name })
}

func stackNames(ctx context.Context, _ string) []string {
	return each(quietly(ctx, client.ListStacks, client.Empty{}).Stacks, func(s client.Stack) string { return s.Name })
}

func keyNames(ctx context.Context, _ string) []string {
	return each(quietly(ctx, client.ListKeys, client.Empty{}).Keys, func(k client.Key) string { return k.Name })
}

func imageNames(context.Context, string) []string {
	store, err := openImageStore()
	if err != nil {
		return nil
	}
	images, _ := store.List() // completion has nowhere to show a failure
	return each(images, func(i image.Image) string { return i.Name })
}
