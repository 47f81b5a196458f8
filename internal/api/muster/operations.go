package muster

import (
	"context"
	"net"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// operations is the service's operations by name.
type operations map[string]awsjson.Operation

// operations binds each operation that package client declares to its method, and adds the two that agents call.
func (a api) operations() operations {
	all := operations{
		link.Operation:          awsjson.Upgrade(link.Protocol, a.link).ForInstances(),
		link.DirectoryOperation: awsjson.Op(a.directory).ForInstances(),
	}

	handle(all, client.GetServer, a.getServer)
	handle(all, client.GetStatus, a.getStatus)
	handle(all, client.ListProblems, a.listProblems)
	handle(all, client.GetConsoleLink, a.getConsoleLink)
	handle(all, client.Adopt, a.adopt)
	handle(all, client.PrepareToStop, a.prepareToStop)
	handleStream(all, client.Backup, a.backup)

	handle(all, client.AddKey, a.addKey)
	handle(all, client.ListKeys, a.listKeys)
	handle(all, client.RevokeKey, a.revokeKey)
	handle(all, client.MintToken, a.mintToken)

	handle(all, client.GetActivity, a.getActivity)
	handle(all, client.ListJobs, a.listJobs)
	handle(all, client.ListNodes, a.listNodes)
	handle(all, client.ListInstances, a.listInstances)
	handle(all, client.GetLogs, a.getLogs)
	handle(all, client.Explain, a.explain)
	handle(all, client.GetClusterLog, a.getClusterLog)
	handle(all, client.GetCosts, a.getCosts)
	handle(all, client.GetSeries, a.getSeries)

	handle(all, client.Resume, a.resume)
	handle(all, client.DrainNode, a.drainNode)
	handle(all, client.UndrainNode, a.undrainNode)
	handle(all, client.ReplaceNode, a.replaceNode)
	handle(all, client.CancelJob, a.cancelJob)
	handleStream(all, client.Exec, a.exec)
	handleStream(all, client.Rehearse, a.rehearse)

	handle(all, client.InjectNodeFailure, a.injectNodeFailure)
	handle(all, client.InjectSpotInterruption, a.injectSpotInterruption)
	handle(all, client.InjectNoCapacity, a.injectNoCapacity)

	handle(all, client.ListStacks, a.listStacks)
	handle(all, client.ListAllStacks, a.listAllStacks)
	handle(all, client.GetStack, a.getStack)
	handle(all, client.ListStackEvents, a.listStackEvents)
	handle(all, client.FollowStack, a.followStack)
	handle(all, client.PlanDelete, a.planDelete)
	handle(all, client.DeleteStack, a.deleteStack)
	handleConversation(all, client.PlanDeploy, a.planDeploy, a.Log)
	handleConversation(all, client.Deploy, a.deploy, a.Log)

	handleConversation(all, client.FillBucket, a.fillBucket, a.Log)
	handle(all, client.ListStorage, a.listStorage)
	handle(all, client.RestoreStorage, a.restoreStorage)
	handle(all, client.RemoveStorage, a.removeStorage)
	return all
}

// handle compiles only if the method takes the operation's request and returns its reply.
func handle[Request, Reply any](
	all operations, operation client.Operation[Request, Reply], method func(context.Context, *wire.Request, Request) (Reply, error),
) {
	all[operation.Name] = awsjson.Op(method)
}

// handleStream is handle for a method that returns what takes over the connection (see awsjson.Upgrade).
func handleStream[Request any](
	all operations, stream client.Stream[Request], method func(context.Context, *wire.Request, Request) (func(net.Conn), error),
) {
	all[stream.Name] = awsjson.Upgrade(stream.Protocol, method)
}
