package s3

import (
	"context"
	"net/http"

	"github.com/muster-hpc/muster/internal/lib/s3url"
)

// ScriptLocations returns the addresses of the scripts that nodes run as root.
type ScriptLocations func(context.Context) ([]string, error)

// guardScripts refuses a job's change to a script, which would make it root on
// the next node. It covers pinned scripts too, without which no node would boot.
func (c *call) guardScripts(op operation) error {
	if !c.Caller.Role.OfInstance() || op.method == http.MethodGet || op.method == http.MethodHead {
		return nil
	}
	locations, err := c.scripts(c.ctx())
	if err != nil {
		return err
	}
	c.guarded = map[string]bool{}
	for _, location := range locations {
		if object, ok := s3url.Parse(location); ok && object.Bucket == c.bucket {
			c.guarded[object.Key] = true
		}
	}
	// Whether the bucket exists decides if an https:// address is read here or from the web.
	if len(c.guarded) > 0 && (op.name == "CreateBucket" || op.name == "DeleteBucket") {
		return errorf(http.StatusForbidden, "AccessDenied", "a compute node group names a script in the bucket %s, so an instance's role may not call %s; %s", c.bucket, op.name, askOperator)
	}
	return c.checkNotScript(c.key)
}

const askOperator = "make the call on the host, with the key from `muster env`"

func (c *call) checkNotScript(key string) error {
	if !c.guarded[key] {
		return nil
	}
	return errorf(http.StatusForbidden, "AccessDenied", "a compute node group runs s3://%s/%s as root, so an instance's role may not change it; %s", c.bucket, key, askOperator)
}
