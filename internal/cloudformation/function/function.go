// Package function runs the inline Python functions of custom resources, each
// call in a task of its own. docs/reference/custom-resources.md describes what they get.
package function

import (
	"crypto/sha256"
	_ "embed" // the Python side
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

var (
	//go:embed python/muster_runtime.py
	runtimeSource []byte
	//go:embed python/cfnresponse.py
	cfnresponseSource []byte
)

// Function is a function's code and settings.
type Function struct {
	Name, Region string
	// RoleName gives only notices: what a function may call is the same for all.
	RoleName string
	Runtime  string
	// Code is index.py, and Handler is index.NAME.
	Code, Handler string
	Env           map[string]string
	Timeout       time.Duration
	MemoryMiB     int
}

// Event is CloudFormation's request to a custom resource's provider.
type Event struct {
	RequestType  string
	ServiceToken string
	// ResponseURL is set by the Runner.
	ResponseURL           string
	StackID               string `json:"StackId"`
	RequestID             string `json:"RequestId"`
	LogicalID             string `json:"LogicalResourceId"`
	PhysicalID            string `json:"PhysicalResourceId,omitempty"`
	ResourceType          string
	ResourceProperties    json.RawMessage
	OldResourceProperties json.RawMessage `json:",omitempty"`
}

// Call is one call of a function.
type Call struct {
	Function Function
	Event    Event
	// ServiceTimeout is the longest wait for the answer, loading included. Zero is no limit of its own.
	ServiceTimeout time.Duration
	// Secrets are masked in errors.
	Secrets []string
}

// ReservedVariables returns the names that Lambda lets no function set.
func ReservedVariables() []string {
	return slices.Sorted(maps.Keys(new(invocation).reservedEnv()))
}

func (in *invocation) reservedEnv() map[string]string {
	f := in.Function
	// The stream's name is cfnresponse's default PhysicalResourceId. As on AWS it
	// differs from one request to the next, but a repeated request keeps it.
	stream := sha256.Sum256([]byte(in.Event.RequestID))
	return map[string]string{
		"_HANDLER":                        f.Handler,
		"AWS_ACCESS_KEY_ID":               in.keyID,
		"AWS_SECRET_ACCESS_KEY":           in.keySecret,
		"AWS_SESSION_TOKEN":               "muster",
		"AWS_REGION":                      f.Region,
		"AWS_DEFAULT_REGION":              f.Region,
		"AWS_EXECUTION_ENV":               "AWS_Lambda_" + f.Runtime,
		"AWS_LAMBDA_FUNCTION_NAME":        f.Name,
		"AWS_LAMBDA_FUNCTION_VERSION":     "$LATEST",
		"AWS_LAMBDA_FUNCTION_MEMORY_SIZE": strconv.Itoa(f.MemoryMiB),
		"AWS_LAMBDA_LOG_GROUP_NAME":       "/aws/lambda/" + f.Name,
		"AWS_LAMBDA_LOG_STREAM_NAME":      "muster/[$LATEST]" + hex.EncodeToString(stream[:16]),
		"LAMBDA_TASK_ROOT":                provider.TaskDir,
		"LAMBDA_RUNTIME_DIR":              provider.TaskDir,
	}
}

func (in *invocation) task(image, endpoint string) provider.Task {
	variables := map[string]string{
		"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "TZ": ":UTC",
		"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true",
	}
	maps.Copy(variables, in.Function.Env)
	maps.Copy(variables, in.reservedEnv())
	var env []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return provider.Task{
		Image: image, Env: env, MemoryMiB: in.Function.MemoryMiB,
		Command: []string{"/usr/bin/python3", "-u", "muster_runtime.py", in.Event.ResponseURL},
		Files:   map[string][]byte{"index.py": []byte(in.Function.Code), "muster_runtime.py": runtimeSource, "cfnresponse.py": cfnresponseSource},
	}
}
