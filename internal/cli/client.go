package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// connection is a client of a server that has just answered.
type connection struct {
	apiclient.Client
	server client.Server
	// remote says that the server was named by the environment.
	remote bool
}

func newConnection(endpoint, keyID, secret string) connection {
	access := apiclient.Access{Endpoint: endpoint, Region: currentRegion(), AccessKeyID: keyID, SecretAccessKey: secret}
	return connection{Client: client.New(access)}
}

func currentRegion() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), account.DefaultRegion)
}

func (c *connection) greet(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c.server, err = client.GetServer.Call(ctx, c, client.Empty{})
	return err
}

const answerTimeout = 5 * time.Second

// connect finds the installation's server through its state folder, unless the environment names another.
func connect(ctx context.Context) (connection, error) {
	if endpoint := os.Getenv(endpointVariable); endpoint != "" {
		return connectRemote(ctx, endpoint)
	}
	paths, err := config.Locate()
	if err != nil {
		return connection{}, err
	}
	dir := statedir.Dir(paths.State)
	process, err := dir.ServerProcess()
	if errors.Is(err, fs.ErrPermission) {
		return connection{}, fmt.Errorf("%w; run this as root, as the server is", err)
	} else if err != nil {
		return connection{}, err
	}
	if process.PID == 0 {
		hint := ""
		if os.Geteuid() != 0 {
			hint = ", or if root's runs already, run this as root too"
		}
		return connection{}, fmt.Errorf("no server is running for %s; start one with `muster up`%s", dir, hint)
	}
	var startingErr error
	if process.Starting {
		startingErr = errors.New("it is starting")
	}
	last, lastErr := dir.LastServer()
	key, keyErr := dir.Key()
	c := newConnection("http://"+last.Listen, key.ID, key.Secret)
	if err = cmp.Or(startingErr, lastErr, keyErr); err == nil {
		err = c.greet(ctx)
	}
	if _, answered := errors.AsType[*apiclient.ReplyError](err); err != nil && !answered {
		err = fmt.Errorf("the server (process %d) is not ready; `muster up` waits for it: %w", process.PID, err)
	}
	return c, err
}

// call connects to the server, and runs one operation of Muster's own API.
func call[Request, Reply any](ctx context.Context, operation client.Operation[Request, Reply], request Request) (Reply, error) {
	c, err := connect(ctx)
	if err != nil {
		var none Reply
		return none, err
	}
	return operation.Call(ctx, c, request)
}

// converse runs an operation in which the server asks for files, and makes its error safe to print.
func converse[Request, Question, Reply any](
	ctx context.Context, c connection, conversation client.Conversation[Request, Question, Reply], request Request,
	answer func(Question, io.Writer) error,
) (Reply, error) {
	reply, err := conversation.Run(ctx, c, request, answer)
	if err != nil && printableLines(err.Error()) != err.Error() {
		err = errors.New(printableLines(err.Error()))
	}
	return reply, err
}
