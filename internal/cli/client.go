package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/api/muster"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// connection is a client of a server that has just answered.
type connection struct {
	awsjson.Client
	server muster.Server
	// remote says that the server was named by the environment.
	remote bool
}

func newConnection(endpoint, keyID, secret string) connection {
	return connection{Client: awsjson.Client{SigningName: link.SigningName, Target: link.Target, Access: awsjson.Access{
		Endpoint: endpoint, AccessKeyID: keyID, SecretAccessKey: secret,
		Region: currentRegion(),
	}}}
}

func currentRegion() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), account.DefaultRegion)
}

func (c *connection) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.Call(ctx, "GetServer", struct{}{}, &c.server)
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
	dir := statedir.Dir(paths.Home)
	pid, err := dir.LockHolder()
	if errors.Is(err, fs.ErrPermission) {
		return connection{}, fmt.Errorf("%w; run this as root, as the server is", err)
	} else if err != nil {
		return connection{}, err
	}
	if pid == 0 {
		hint := ""
		if os.Geteuid() != 0 {
			hint = ", or if root's runs already, run this as root too"
		}
		return connection{}, fmt.Errorf("no server is running for %s; start one with `muster up`%s", dir, hint)
	}
	starting, startingErr := dir.IsStarting()
	if starting {
		startingErr = errors.New("it is starting")
	}
	last, lastErr := dir.LastServer()
	key, keyErr := dir.Key()
	c := newConnection("http://"+last.Listen, key.ID, key.Secret)
	if err = cmp.Or(startingErr, lastErr, keyErr); err == nil {
		err = c.greet(ctx)
	}
	if _, answered := errors.AsType[*awsjson.ReplyError](err); err != nil && !answered {
		err = fmt.Errorf("the server (process %d) is not ready; `muster up` waits for it: %w", pid, err)
	}
	return c, err
}

// call makes one call to Muster's own API.
func call(ctx context.Context, operation string, in, out any) error {
	c, err := connect(ctx)
	if err != nil {
		return err
	}
	return c.Call(ctx, operation, in, out)
}
