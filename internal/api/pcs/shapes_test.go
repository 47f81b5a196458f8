package pcs

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
)

// membersOf lists the path and JSON type of each member, of Muster's shapes or of the SDK's.
func membersOf(t reflect.Type, path string) (members []string) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return membersOf(t.Elem(), path)
	case kind == reflect.Slice:
		return membersOf(t.Elem(), path+"[]")
	case kind == reflect.Map:
		return membersOf(t.Elem(), path+"{}")
	case kind == reflect.String || t == reflect.TypeFor[time.Time]():
		return []string{path}
	case kind != reflect.Struct:
		return []string{path + ":" + strings.TrimSuffix(kind.String(), "32")}
	}
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() && !field.Anonymous && field.Name != "ResultMetadata" {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			members = append(members, membersOf(field.Type, path+"."+cmp.Or(name, strings.ToLower(field.Name[:1])+field.Name[1:]))...)
		}
	}
	return members
}

func TestShapesHaveTheSDKsMembers(t *testing.T) {
	// An endpoint has one private IPv4 address.
	neverSent := func(member string) bool {
		return strings.HasSuffix(member, ".publicIpAddress") || strings.HasSuffix(member, ".ipv6Address")
	}
	// Resources share one summary, which leaves this out for a cluster.
	omitted := func(member string) bool { return member == ".cluster.clusterId" || member == ".clusters[].clusterId" }
	// Only Muster's agent reads this, and only in the midst of a rotation.
	own := func(member string) bool { return member == ".nextSharedSecret" }
	a := api{}
	handlers := map[string]any{
		"CreateCluster": a.createCluster, "GetCluster": a.getCluster, "UpdateCluster": a.updateCluster,
		"DeleteCluster": a.deleteCluster, "ListClusters": a.listClusters,
		"CreateComputeNodeGroup": a.createGroup, "GetComputeNodeGroup": a.getGroup, "UpdateComputeNodeGroup": a.updateGroup,
		"DeleteComputeNodeGroup": a.deleteGroup, "ListComputeNodeGroups": a.listGroups,
		"CreateQueue": a.createQueue, "GetQueue": a.getQueue, "UpdateQueue": a.updateQueue, "DeleteQueue": a.deleteQueue, "ListQueues": a.listQueues,
		"TagResource": a.tag, "UntagResource": a.untag, "ListTagsForResource": a.listTags, "RegisterComputeNodeGroupInstance": a.register,
	}
	for operation, handler := range handlers {
		method, _ := reflect.TypeFor[*sdk.Client]().MethodByName(operation)
		ours, theirs := reflect.TypeOf(handler), method.Type
		for _, pair := range [][2]reflect.Type{{ours.In(2), theirs.In(2)}, {ours.Out(0), theirs.Out(0)}} {
			got, want := slices.DeleteFunc(slices.DeleteFunc(membersOf(pair[0], ""), omitted), own), slices.DeleteFunc(membersOf(pair[1], ""), neverSent)
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Errorf("%s:\n got %s\nwant %s", pair[1], got, want)
			}
		}
	}
}

func TestLifecycleActionsComeBackAsGiven(t *testing.T) {
	const given = `{"stages":{"nodeBootstrapped":[{"name":"a","scriptSource":{"scriptLocation":"s3://b/k","s3VersionId":"v","checksum":"c"},` +
		`"arguments":["","x"],"onError":"CONTINUE","executionPolicy":"EVERY_BOOT"}],` +
		`"nodeReady":[{"name":"b","scriptSource":{"scriptLocation":"s3://b/l"}}]},"scriptCachingPolicy":"CACHE_ONCE"}`
	var in lifecycle
	if err := awsjson.Decode([]byte(given), &in); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(lifecycleOf(in.domain())); string(got) != given {
		t.Errorf("got %s, %v", got, err)
	}
	// An unset shell variable must not turn the check of a script off.
	if err := awsjson.Decode([]byte(strings.Replace(given, `"c"`, `""`, 1)), &in); err == nil || !strings.Contains(err.Error(), "checksum: is empty") {
		t.Errorf("an empty checksum: got %v", err)
	}
}
