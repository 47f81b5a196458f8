package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

// Finding is the result of one check.
type Finding struct {
	Subject string
	// Found describes what is in order, and Err says what is not and how to mend it.
	Found string
	Err   error
}

// Check finds out whether clusters could run, and changes nothing. It stops where nothing more can be told.
func Check(ctx context.Context, settings Settings) []Finding {
	p, err := newProvider(Options{Settings: settings, Installation: "check", StockImage: "stock"})
	if err == nil {
		_, err = p.allowed(ctx, Permission{Resource: pods.resource}, "list")
	}
	if err != nil {
		return []Finding{{Subject: "API server", Err: err}}
	}
	findings := []Finding{
		{Subject: "API server", Found: p.client.host + ", namespace " + p.client.namespace},
		{"permissions", "all that Muster needs", p.checkPermissions(ctx)},
	}
	if findings[1].Err != nil {
		return findings
	}
	return append(findings,
		Finding{"storage", "the classes and claims exist", p.checkStorage(ctx)},
		Finding{"Pods", "those of a controller, a login instance, a node and a function would be admitted", p.checkAdmission(ctx)})
}

func (p *Provider) allowed(ctx context.Context, permission Permission, verb string) (bool, error) {
	asked := &authorizationv1.ResourceAttributes{Group: permission.Group, Verb: verb}
	asked.Resource, asked.Subresource, _ = strings.Cut(permission.Resource, "/")
	if !permission.ClusterWide {
		asked.Namespace = cmp.Or(permission.Namespace, p.client.namespace)
	}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
	err := p.client.create(ctx, accessReviews, review)
	return review.Status.Allowed, err
}

func (p *Provider) checkPermissions(ctx context.Context) error {
	permissions := Permissions()
	missing := make([][]string, len(permissions))
	var calls errgroup.Group
	for i, permission := range permissions {
		calls.Go(func() error {
			for _, verb := range permission.Verbs {
				allowed, err := p.allowed(ctx, permission, verb)
				if err != nil {
					return err
				}
				if !allowed {
					missing[i] = append(missing[i], permission.describe(verb))
				}
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	if all := slices.Concat(missing...); len(all) > 0 {
		return fmt.Errorf("in the Kubernetes namespace %s, Muster's account may not %s; grant that, as the Helm chart does",
			p.client.namespace, strings.Join(all, ", "))
	}
	return nil
}

func (p *Provider) checkStorage(ctx context.Context) error {
	var classes storagev1.StorageClassList
	if err := p.client.list(ctx, storageClasses, metav1.ListOptions{}, &classes); err != nil {
		return err
	}
	var names []string
	var hasDefault bool
	for _, class := range classes.Items {
		names = append(names, class.Name)
		hasDefault = hasDefault || class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
	}
	choice := "install one, and name it in"
	if len(names) > 0 {
		choice = "name one of " + strings.Join(names, ", ") + " in"
	}
	settings := p.options.Settings
	for _, setting := range [][2]string{{"storageClass", settings.StorageClass}, {"sharedStorageClass", settings.SharedStorageClass}} {
		switch key, class := setting[0], setting[1]; {
		case class == "" && !hasDefault:
			return fmt.Errorf("there is no default storage class in Kubernetes; %s kubernetes.%s of muster.yaml", choice, key)
		case class != "" && !slices.Contains(names, class):
			return fmt.Errorf("there is no storage class %s in Kubernetes; %s kubernetes.%s of muster.yaml", class, choice, key)
		}
	}
	var err error
	for _, id := range slices.Sorted(maps.Keys(settings.FileSystems)) {
		if missing := p.client.get(ctx, claims, settings.FileSystems[id], &corev1.PersistentVolumeClaim{}); missing != nil {
			err = errors.Join(err, fmt.Errorf("kubernetes.fileSystems: %s: %w", id, missing))
		}
	}
	return err
}

// checkAdmission has the API server judge each sort of Pod without storing it. That finds
// a missing namespace, a Pod Security Standard that is too strict, a quota's demands and a bad template.
func (p *Provider) checkAdmission(ctx context.Context) error {
	sample := func(role link.Role) provider.Spec {
		return provider.Spec{
			ID: "i-check", ClusterID: "check", Role: role, Hostname: "check-1",
			Image: p.options.StockImage, Command: []string{nodepath.Binary},
		}
	}
	node := sample(link.Compute)
	node.Limits = defaultRequests
	for _, instance := range []struct {
		whose string
		spec  provider.Spec
	}{{"a controller's", sample(link.Controller)}, {"a login instance's", sample(link.Login)}, {"a node's", node}} {
		if err := p.tryInstance(ctx, instance.spec, func(*corev1.Pod) {}); err != nil {
			return refusal(instance.whose, err)
		}
	}
	task, _, err := p.taskPod(provider.Task{Image: node.Image, Command: node.Command, MemoryMiB: 128})
	if err == nil {
		err = p.tryPod(ctx, task)
	}
	if err != nil {
		return refusal("a function's", err)
	}
	if !p.options.Settings.AllowMounts {
		return nil
	}
	if err := p.tryInstance(ctx, node, letMount); err != nil {
		return fmt.Errorf("a Pod that can mount file systems is refused (%w); "+
			"label the namespace pod-security.kubernetes.io/enforce=privileged, or set kubernetes.allowMounts to false in muster.yaml", err)
	}
	return nil
}

func refusal(whose string, err error) error {
	if strings.Contains(err.Error(), "must specify limits.") {
		return fmt.Errorf("%s Pod is refused (%w); only nodes have limits of their own, "+
			"so give the namespace a LimitRange whose default is at least 1 CPU and 1Gi", whose, err)
	}
	return fmt.Errorf("%s Pod is refused: %w", whose, err)
}

func (p *Provider) tryInstance(ctx context.Context, spec provider.Spec, edit func(*corev1.Pod)) error {
	object, _, err := p.instancePod(spec)
	if err != nil {
		return err
	}
	addClaim(object, "check", "/home") // every instance has one
	edit(object)
	return p.tryPod(ctx, object)
}

func (p *Provider) tryPod(ctx context.Context, object *corev1.Pod) error {
	if err := p.finishPod(ctx, object); err != nil {
		return err
	}
	if err := p.setOwner(ctx, object); err != nil {
		return err
	}
	return p.client.do(ctx, "create", pods, p.client.rest.Post().Param("dryRun", metav1.DryRunAll).Body(object), nil)
}
