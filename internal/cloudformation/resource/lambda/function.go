// Package lambda holds the resource types of functions, and of the custom
// resources that call them.
package lambda

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const functionType = "AWS::Lambda::Function"

// Lambda's defaults and limits.
const (
	defaultTimeoutSeconds = 3
	defaultMemoryMiB      = 128
	maxCodeBytes          = 4 << 20
	maxEnvBytes           = 4096
)

type functionModel struct {
	Name                   string `json:"FunctionName"`
	ARN                    string `json:"Arn"`
	Role, Runtime, Handler string
	Code                   struct {
		ZipFile, S3Bucket string
		ImageURI          string `json:"ImageUri"`
	}
	Environment         struct{ Variables map[string]string }
	Timeout, MemorySize int
}

// Function returns AWS::Lambda::Function.
func Function() resource.Type {
	text, unused := schema.String(), func(why string) schema.Shape { return schema.Any().NoEffect(why) }
	const (
		alone     = "a function here is called only by custom resources"
		noLogs    = "a function's output is shown when it fails, and is not kept"
		anew      = "each call runs in a new container, on the stock image"
		plainText = "Muster neither signs nor encrypts functions"
	)
	return resource.Type{
		Schema: schema.Schema{
			Name:        functionType,
			Description: "A function that custom resources can call, if it is inline Python.",
			Identifier:  []string{"FunctionName"},
			Properties: schema.Properties{
				"FunctionName": text.Length(1, 64).Pattern(`[-_A-Za-z0-9]+`, "letters, digits, hyphens and underscores").Generated(schema.Naming{Longest: 64}),
				"Arn":          text.ReadOnly(),
				"Code": schema.Object(schema.Properties{
					"ZipFile":  text.Length(1, maxCodeBytes).WriteOnly(),
					"S3Bucket": text, "S3Key": text, "S3ObjectVersion": text, "ImageUri": text, "SourceKMSKeyArn": text,
				}).Required(),
				"Description": text.Length(0, 256),
				"Environment": schema.Object(schema.Properties{"Variables": schema.Map(text)}),
				"Handler":     text.Length(1, 128),
				"MemorySize":  schema.Integer().Range(defaultMemoryMiB, 10240),
				"PackageType": schema.Enum("Zip", "Image").CreateOnly(),
				"Role":        text.Pattern(`arn:aws[-a-z]*:iam::\d{12}:role/.+`, "a role's ARN, such as !GetAtt MyRole.Arn gives").Required(),
				"Runtime":     text,
				"Tags":        schema.TagList(),
				"Timeout":     schema.Integer().Range(1, 900),

				"Architectures":                unused("functions run on this host's architecture"),
				"CodeSigningConfigArn":         unused(plainText),
				"DeadLetterConfig":             unused(alone),
				"EphemeralStorage":             unused("a function's /tmp counts against its MemorySize"),
				"FileSystemConfigs":            unused("a function mounts no file system"),
				"ImageConfig":                  unused(anew),
				"KmsKeyArn":                    unused(plainText),
				"Layers":                       unused("a function can import only what the stock image has, such as boto3"),
				"LoggingConfig":                unused(noLogs),
				"RecursiveLoop":                unused(alone),
				"ReservedConcurrentExecutions": unused(alone),
				"RuntimeManagementConfig":      unused(anew),
				"SnapStart":                    unused(anew),
				"TracingConfig":                unused(noLogs),
				"VpcConfig":                    unused("a function reaches Muster and nothing else"),
			},
		},
		Handler: resource.Stored[functionModel]{
			OnCreate: func(_ *store.Tx, call resource.Call, f *functionModel) error {
				f.ARN = functionARN(call.Region, f.Name)
				return f.check()
			},
			OnUpdate: func(_ *store.Tx, _ resource.Call, _, f *functionModel) error { return f.check() },
			Notices:  (*functionModel).notices,
		},
	}
}

func functionARN(region, name string) string { return account.ARN("lambda", region, "function:"+name) }

func (f *functionModel) check() error {
	var bad fault.List
	switch code := f.Code; {
	case code.ZipFile+code.S3Bucket+code.ImageURI == "":
		bad.Add("Code", "is empty; give the function's source in ZipFile")
	case code.ImageURI != "":
	case f.Runtime == "":
		bad.Add("Runtime", "is required; give one such as python3.13")
	case f.Handler == "":
		bad.Add("Handler", "is required; give one such as index.handler")
	}
	size, validName := 0, regexp.MustCompile(`^[A-Za-z]\w*$`)
	for _, name := range slices.Sorted(maps.Keys(f.Environment.Variables)) {
		value, field := f.Environment.Variables[name], "Environment.Variables."+name
		size += len(name) + len(value)
		switch {
		case slices.Contains(function.ReservedVariables(), name):
			bad.Add(field, "is set by Lambda; choose another name")
		case !validName.MatchString(name):
			bad.Add(field, "is not a variable's name; use a letter and then letters, digits or underscores")
		case strings.ContainsRune(value, 0):
			bad.Add(field, "has a NUL character, which no variable can hold; remove it")
		}
	}
	if size > maxEnvBytes {
		bad.Add("Environment.Variables", "has %d bytes, and the limit is %d; pass large values as the custom resource's properties", size, maxEnvBytes)
	}
	return bad.Err()
}

const whatRuns = "Muster runs Python that is given in Code.ZipFile"

// obstacle says why the function cannot run here, or is "".
func (f *functionModel) obstacle() string {
	switch {
	case f.Code.ImageURI != "":
		return "its code is an image (Code.ImageUri)"
	case !strings.HasPrefix(f.Runtime, "python3"):
		return fmt.Sprintf("its Runtime is %.40s", f.Runtime)
	case f.Code.ZipFile == "":
		return "its code is in a bucket (Code.S3Bucket)"
	case !strings.HasPrefix(f.Handler, "index."):
		return fmt.Sprintf("its Handler is %q and not index.NAME, as that of inline code must be", f.Handler)
	}
	return ""
}

func (f *functionModel) notices() []string {
	if obstacle := f.obstacle(); obstacle != "" {
		return []string{"the function is only a record, since " + obstacle + "; " + whatRuns}
	}
	return []string{"Runtime has no effect, and Role only gives notices: the function runs on the stock image's Python, with the permissions that every function has here"}
}

func (f *functionModel) runnable(region string) function.Function {
	return function.Function{
		Name: f.Name, Region: region, RoleName: path.Base(f.Role), Runtime: f.Runtime,
		Code: f.Code.ZipFile, Handler: f.Handler, Env: f.Environment.Variables,
		Timeout:   time.Duration(cmp.Or(f.Timeout, defaultTimeoutSeconds)) * time.Second,
		MemoryMiB: cmp.Or(f.MemorySize, defaultMemoryMiB),
	}
}
