package ec2

import "github.com/muster-hpc/muster/internal/api/wire/query"

// Muster keeps none of the types in this file, so no filter matches any.
// Terraform lists network interfaces before it deletes a subnet or a security
// group, and CDK lists VPN gateways when it looks a VPC up.

type networkInterfaceList struct {
	Interfaces []struct{} `reply:"networkInterfaceSet"`
}

func describeNetworkInterfaces(_ *call, in struct {
	paging
	IDs []string `query:"NetworkInterfaceId"`
}) (networkInterfaceList, error) {
	return networkInterfaceList{[]struct{}{}}, noneOf("network interface", "InvalidNetworkInterfaceID.NotFound", in.IDs)
}

type vpnGatewayList struct {
	Gateways []struct{} `reply:"vpnGatewaySet"`
}

func describeVPNGateways(_ *call, in struct {
	filtering
	IDs []string `query:"VpnGatewayId"`
}) (vpnGatewayList, error) {
	return vpnGatewayList{[]struct{}{}}, noneOf("VPN gateway", "InvalidVpnGatewayID.NotFound", in.IDs)
}

func noneOf(noun, code string, ids []string) error {
	if len(ids) > 0 {
		return query.Errorf(code, "the %s %.100q does not exist; Muster keeps none", noun, ids[0])
	}
	return nil
}
