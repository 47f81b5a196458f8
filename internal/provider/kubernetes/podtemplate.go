package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// applyPodTemplate lays an operator's template over a Pod. A task takes from it only where and from what it runs.
//
// It is not Kubernetes' strategic merge, whose package would cost every node the start-up of the OpenAPI models.
func applyPodTemplate(object *corev1.Pod, template string) error {
	if template == "" {
		return nil
	}
	merged, err := mergePod(object, template)
	if err != nil {
		return fmt.Errorf("apply kubernetes.podTemplate: %w", err)
	}
	if merged.Labels == nil {
		merged.Labels = map[string]string{}
	}
	maps.Copy(merged.Labels, object.Labels) // the provider finds its Pods by these
	for key, value := range object.Annotations {
		metav1.SetMetaDataAnnotation(&merged.ObjectMeta, key, value)
	}
	if object.Labels[labelTask] != "" {
		from := merged.Spec
		merged.Spec = object.Spec
		merged.Spec.NodeSelector, merged.Spec.Tolerations, merged.Spec.Affinity = from.NodeSelector, from.Tolerations, from.Affinity
		merged.Spec.ImagePullSecrets, merged.Spec.PriorityClassName = from.ImagePullSecrets, from.PriorityClassName
		merged.Spec.Containers[0].ImagePullPolicy = from.Containers[0].ImagePullPolicy
	}
	*object = merged
	return nil
}

// mergePod merges a Pod and a template as JSON.
func mergePod(object *corev1.Pod, template string) (merged corev1.Pod, err error) {
	text, err := json.Marshal(object)
	if err != nil {
		return merged, err
	}
	var base, patch any
	if err := json.Unmarshal(text, &base); err != nil {
		return merged, err
	}
	if err := json.Unmarshal([]byte(template), &patch); err != nil {
		return merged, err
	}
	if patch != nil {
		base = merge(base, patch)
	}
	text, err = json.Marshal(base)
	if err != nil {
		return merged, err
	}
	err = json.Unmarshal(text, &merged)
	return merged, err
}

// merge merges mappings by key, where null removes one. A list's items are added, or merged with the item of their name.
func merge(base, patch any) any {
	switch patch := patch.(type) {
	case map[string]any:
		if base, ok := base.(map[string]any); ok {
			for key, value := range patch {
				if value == nil {
					delete(base, key)
				} else {
					base[key] = merge(base[key], value)
				}
			}
			return base
		}
	case []any:
		base, _ := base.([]any)
		given := len(base)
		for _, item := range patch {
			isSame := func(other any) bool { return identity(item) != "" && identity(other) == identity(item) }
			if i := slices.IndexFunc(base[:given], isSame); i >= 0 {
				base[i] = merge(base[i], item)
			} else {
				base = append(base, item)
			}
		}
		return base
	}
	return patch
}

// identity is an item's name or, as a volume may be mounted twice, a mount's path.
func identity(item any) string {
	members, _ := item.(map[string]any)
	if path, ok := members["mountPath"].(string); ok {
		return path
	}
	name, _ := members["name"].(string)
	return name
}
