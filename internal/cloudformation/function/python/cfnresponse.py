"""Answers CloudFormation on behalf of a custom resource. It takes the arguments of AWS's module."""

import json
import urllib.request

SUCCESS = "SUCCESS"
FAILED = "FAILED"


def send(event, context, responseStatus, responseData, physicalResourceId=None, noEcho=False, reason=None):
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer.update(
        Status=responseStatus,
        Reason=str(reason or ""),
        PhysicalResourceId=physicalResourceId or context.log_stream_name,
        NoEcho=noEcho,
        Data=responseData,
    )
    request = urllib.request.Request(event["ResponseURL"], json.dumps(answer).encode(), method="PUT")
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    except OSError as error:
        # Functions call this from their own except and finally clauses, and do not expect it to raise.
        print(f"cfnresponse: the answer {responseStatus} was not taken: {error}")
